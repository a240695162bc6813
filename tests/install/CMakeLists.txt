# Installation, packages, containers and real devices.

set(here ${CMAKE_CURRENT_SOURCE_DIR})

softhca_add_test(install.installed COMMAND ${here}/installed.sh)
softhca_add_test(install.docs COMMAND ${here}/docs.sh)
softhca_add_test(install.loopback COMMAND ${here}/loopback.sh)
softhca_add_test(install.loopback.all COMMAND ${here}/loopback.sh openmpi-openib openmpi-ucx mpich
	LABELS slow TIMEOUT 600)

foreach(name clang containers fresh optional portable soft-roce)
	softhca_add_test(install.${name} COMMAND ${here}/${name}.sh LABELS slow TIMEOUT 3600)
endforeach()
foreach(name oldest newest)
	softhca_add_test(install.${name} COMMAND ${here}/distribution.sh ${name} LABELS slow TIMEOUT 7200)
endforeach()
softhca_add_test(install.action COMMAND ${here}/action.sh)
softhca_add_test(install.action.built COMMAND ${here}/action.sh built LABELS slow TIMEOUT 1800)
softhca_add_test(install.arm64 COMMAND ${here}/arm64.sh 4 LABELS slow TIMEOUT 7200)
foreach(kib 16 64)
	softhca_add_test(install.arm64.${kib}k COMMAND ${here}/arm64.sh ${kib} LABELS slow TIMEOUT 7200)
endforeach()

# These take turns with podman's store, and one that waited for it would leave a core idle.
set(with_podman install.containers install.fresh install.newest install.oldest install.portable)
set_tests_properties(${with_podman} PROPERTIES RESOURCE_LOCK podman)
# The longest tests start first, so that none is left to run alone at the end.
set_tests_properties(${with_podman} PROPERTIES COST 1000)
set_tests_properties(install.arm64 install.arm64.16k install.arm64.64k PROPERTIES COST 900)
