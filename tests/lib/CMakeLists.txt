add_library(shca_fixture STATIC causes.c data.c end.c owning.c peer.c runner.c waiting.c work.c)
target_link_libraries(shca_fixture PUBLIC PkgConfig::CMOCKA PkgConfig::IBVERBS Threads::Threads)

# softhca_add_suite_run(NAME PROGRAM [OPTION...])
#
# Runs the target PROGRAM on a fabric of its own, with those options of `softhca run`.
function(softhca_add_suite_run name program)
	softhca_add_test(${name} LABELS suite
		COMMAND ${PROJECT_SOURCE_DIR}/tests/lib/on-own-fabric.sh ${ARGN} --
			$<TARGET_FILE:${program}>)
endfunction()
