# Handovers need restartable sequences, which softhca has only for these processors.
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$")
	return()
endif()

add_executable(test_handover_offers test_offers.c)
target_link_libraries(test_handover_offers PRIVATE shca_sim ${CMAKE_DL_LIBS})
softhca_add_test(handover.offers LABELS suite COMMAND test_handover_offers)

add_executable(test_handover_progress test_progress.c)
target_link_libraries(test_handover_progress PRIVATE shca_runtime PkgConfig::CMOCKA)
softhca_add_test(handover.progress LABELS suite COMMAND test_handover_progress)

# A sanitizer's regions are never trusted, so these have no run under one. Both ends need a core.
add_library(shca_handover_tests OBJECT target.c)
target_link_libraries(shca_handover_tests PUBLIC shca_fixture)
set(on_own_fabric ${PROJECT_SOURCE_DIR}/tests/lib/on-own-fabric.sh --)
foreach(topic copies merging replies streams)
	add_executable(test_handover_${topic} test_${topic}.c)
	target_link_libraries(test_handover_${topic} PRIVATE shca_handover_tests)
	softhca_add_test(handover.${topic} SERIAL
		COMMAND ${on_own_fabric} $<TARGET_FILE:test_handover_${topic}>)
endforeach()
# One case unmaps a region that is in use, on purpose.
softhca_add_test(handover.copies.checked SERIAL
	COMMAND env SOFTHCA_CHECK=1 SOFTHCA_SKIP_CHECK=stale-region ${on_own_fabric}
		$<TARGET_FILE:test_handover_copies>)
softhca_add_test(handover.copies.confined SERIAL
	COMMAND $<TARGET_FILE:confined> ${on_own_fabric} $<TARGET_FILE:test_handover_copies>
		"*needs_no_rights*")
