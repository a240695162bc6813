# rdma_cm: its behaviour under the stock librdmacm, and the stock programs that use it.

add_library(shca_cm_fixture STATIC cm_fixture.c)
target_link_libraries(shca_cm_fixture PUBLIC shca_fixture PkgConfig::RDMACM)

foreach(name addresses channels connections cuts datagrams out_of_turn)
	add_executable(test_cm_${name} test_${name}.c)
	target_link_libraries(test_cm_${name} PRIVATE shca_cm_fixture)
	foreach(layer ib roce)
		softhca_add_suite_run(cm.${name}.${layer} test_cm_${name}
			--profile generic,generic --link-layer ${layer})
	endforeach()
endforeach()

# Apart, because the kernel's header and librdmacm's cannot share a file.
add_executable(test_cm_commands test_commands.c)
target_link_libraries(test_cm_commands PRIVATE shca_fixture)
softhca_add_suite_run(cm.commands test_cm_commands)

foreach(name examples benchmarks dapl loopback)
	softhca_add_test(cm.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${name}.sh)
endforeach()
softhca_add_test(cm.benchmarks.more LABELS slow
	COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/benchmarks.sh more)
softhca_add_test(cm.releases LABELS slow TIMEOUT 1800
	COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/releases.sh)

add_executable(test_cm_timeouts test_timeouts.c)
target_link_libraries(test_cm_timeouts PRIVATE shca_cm_fixture)
softhca_add_test(cm.timeouts LABELS slow
	COMMAND ${PROJECT_SOURCE_DIR}/tests/lib/on-own-fabric.sh --profile generic,generic --
		$<TARGET_FILE:test_cm_timeouts>)
