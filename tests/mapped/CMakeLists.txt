# Nothing is mapped on other processors.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
	return()
endif()

pkg_check_modules(URING REQUIRED IMPORTED_TARGET liburing)
add_library(shca_mapped OBJECT paths.c surroundings.c)
target_link_libraries(shca_mapped PUBLIC shca_fixture ${CMAKE_DL_LIBS})

foreach(topic invisible paths races)
	add_executable(test_mapped_${topic} test_${topic}.c)
	target_link_libraries(test_mapped_${topic} PRIVATE shca_mapped)
	# ThreadSanitizer has a thread of its own, so nothing is moved under it.
	if(NOT SOFTHCA_SANITIZE STREQUAL thread)
		softhca_add_suite_run(mapped.${topic} test_mapped_${topic} --link direct)
	endif()
endforeach()
target_link_libraries(test_mapped_races PRIVATE PkgConfig::URING)

foreach(surroundings no-userfaultfd jemalloc ucx libfabric open-mpi)
	set(preload)
	if(surroundings STREQUAL jemalloc)
		set(preload LD_PRELOAD=libjemalloc.so.2)
	endif()
	foreach(topic invisible races)
		softhca_add_test(mapped.${topic}.${surroundings}
			COMMAND env SHCA_SURROUNDINGS=${surroundings} ${preload}
				${PROJECT_SOURCE_DIR}/tests/lib/on-own-fabric.sh --
				$<TARGET_FILE:test_mapped_${topic}>)
	endforeach()
endforeach()

find_program(VALGRIND valgrind)
if(VALGRIND)
	softhca_add_test(mapped.invisible.valgrind LABELS slow TIMEOUT 600
		COMMAND env SHCA_SURROUNDINGS=valgrind ${PROJECT_SOURCE_DIR}/tests/lib/on-own-fabric.sh --
			${VALGRIND} --quiet $<TARGET_FILE:test_mapped_invisible>)
endif()

# The behaviour tests' buffers are mapped, so these run once more for the kernel's copies.
foreach(topic direct_link memory processes protection survival transfer windows)
	softhca_add_suite_run(verbs.${topic}.copied test_${topic} --map-memory off)
endforeach()
