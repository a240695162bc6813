add_library(shca_fixture STATIC causes.c data.c end.c owning.c peer.c refuse.c runner.c waiting.c work.c)
target_link_libraries(shca_fixture PUBLIC PkgConfig::CMOCKA PkgConfig::IBVERBS Threads::Threads
	rt ${CMAKE_DL_LIBS})

# softhca_add_suite_run(NAME PROGRAM [OPTION...])
#
# Runs the target PROGRAM on a fabric of its own, with those options of `softhca run`.
function(softhca_add_suite_run name program)
	softhca_add_test(${name} LABELS suite
		COMMAND ${PROJECT_SOURCE_DIR}/tests/lib/on-own-fabric.sh ${ARGN} --
			$<TARGET_FILE:${program}>)
endfunction()

add_executable(confined confined.c refuse.c)

add_library(held_connect MODULE held_connect.c)
target_include_directories(held_connect PRIVATE ${RDMACM_INCLUDE_DIRS})
target_link_libraries(held_connect PRIVATE ${CMAKE_DL_LIBS})

# softhca_add_suite_runs(NAME PROGRAM [OPTION...])
#
# The same over every link: direct, sockets with either back end, and whatever softhca falls back
# to under filters that refuse io_uring and process_vm_*().
function(softhca_add_suite_runs name program)
	softhca_add_suite_run(${name} ${program} ${ARGN})
	softhca_add_suite_run(${name}.uring ${program} ${ARGN} --link socket --io uring)
	softhca_add_suite_run(${name}.epoll ${program} ${ARGN} --link socket --io epoll)
	softhca_add_test(${name}.confined LABELS suite
		COMMAND $<TARGET_FILE:confined> ${PROJECT_SOURCE_DIR}/tests/lib/on-own-fabric.sh ${ARGN} --
			$<TARGET_FILE:${program}>)
endfunction()

softhca_add_test(lib.empty_pattern COMMAND bash -c
	[[! said=$("$0" no_such_case 2>&1) && grep "matches none" <<<"$said"]] $<TARGET_FILE:test_choice>)
