# On other processors libc's calls are not redirected.
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$")
	return()
endif()

add_library(shca_memory_tests OBJECT changes.c memory.c surroundings.c)
target_link_libraries(shca_memory_tests PUBLIC shca_fixture ${CMAKE_DL_LIBS})
add_library(shca_buffer_library MODULE buffer_library.c)
target_compile_definitions(shca_memory_tests PRIVATE
	SHCA_BUFFER_LIBRARY="$<TARGET_FILE:shca_buffer_library>")

foreach(topic check invisible lifetime pinned races raw_calls scale shared signals)
	add_executable(test_memory_${topic} test_${topic}.c)
	target_link_libraries(test_memory_${topic} PRIVATE shca_memory_tests)
endforeach()
add_dependencies(test_memory_pinned shca_buffer_library)
if(URING_FOUND)
	target_link_libraries(test_memory_invisible PRIVATE PkgConfig::URING)
endif()
target_compile_definitions(test_memory_invisible PRIVATE SHCA_HAS_URING=$<BOOL:${URING_FOUND}>)

foreach(topic extents gaps recent)
	add_executable(test_memory_${topic} test_${topic}.c)
	target_link_libraries(test_memory_${topic} PRIVATE shca_runtime PkgConfig::CMOCKA)
	softhca_add_test(memory.${topic} LABELS suite COMMAND test_memory_${topic})
endforeach()

foreach(topic lifetime pinned races raw_calls)
	softhca_add_suite_runs(memory.${topic} test_memory_${topic})
endforeach()
# Its two processes spin, and take several times as long if they share their cores.
set_tests_properties(memory.raw_calls memory.raw_calls.uring memory.raw_calls.epoll
	memory.raw_calls.confined PROPERTIES RUN_SERIAL ON)
# Only these use shared memory, which is otherwise mapped.
foreach(topic pinned races)
	softhca_add_suite_run(memory.${topic}.copied test_memory_${topic} --map-memory off)
endforeach()
softhca_add_suite_run(memory.check test_memory_check)
softhca_add_suite_run(memory.check.socket test_memory_check --link socket)
softhca_add_suite_run(memory.scale test_memory_scale)
softhca_add_suite_run(memory.invisible test_memory_invisible)
softhca_add_suite_run(memory.signals test_memory_signals)
softhca_add_suite_run(memory.signals.socket test_memory_signals --link socket)
softhca_add_suite_run(memory.shared test_memory_shared --link direct)

foreach(surroundings thread jemalloc ucx-first ucx-last open-mpi-first open-mpi-last libfabric)
	set(preload)
	if(surroundings STREQUAL jemalloc)
		set(preload LD_PRELOAD=libjemalloc.so.2)
	endif()
	foreach(topic invisible pinned races)
		set(labels)
		if(NOT topic STREQUAL pinned AND surroundings MATCHES "first|open-mpi")
			set(labels slow)
		endif()
		softhca_add_test(memory.${topic}.${surroundings} LABELS ${labels}
			COMMAND env SHCA_SURROUNDINGS=${surroundings} ${preload}
				${PROJECT_SOURCE_DIR}/tests/lib/on-own-fabric.sh --
				$<TARGET_FILE:test_memory_${topic}>)
	endforeach()
endforeach()

# With 3 GiB of libraries between libc and the preload layer, which no jump can span.
add_library(shca_wide_library SHARED wide_library.c)
target_compile_options(shca_wide_library PRIVATE -fno-sanitize=all)
target_link_options(shca_wide_library PRIVATE -nostartfiles LINKER:--section-start=.far=0xc0000000)
add_executable(test_memory_pinned_far test_pinned.c)
target_link_libraries(test_memory_pinned_far PRIVATE
	-Wl,--no-as-needed shca_wide_library shca_memory_tests)
set_target_properties(test_memory_pinned_far PROPERTIES SKIP_BUILD_RPATH OFF)
softhca_add_test(memory.far COMMAND ${PROJECT_SOURCE_DIR}/tests/lib/on-own-fabric.sh --
	$<TARGET_FILE:test_memory_pinned_far> "*free*")

# As with a glibc before 2.35.
softhca_add_test(memory.races.no-rseq
	COMMAND env GLIBC_TUNABLES=glibc.pthread.rseq=0 ${PROJECT_SOURCE_DIR}/tests/lib/on-own-fabric.sh --
		$<TARGET_FILE:test_memory_races> "*handler*")

softhca_add_test(memory.raw_calls.no-rseq
	COMMAND env GLIBC_TUNABLES=glibc.pthread.rseq=0 ${PROJECT_SOURCE_DIR}/tests/lib/on-own-fabric.sh --
		$<TARGET_FILE:test_memory_raw_calls> "*staged*")

add_executable(no_writable_code no_writable_code.c)
softhca_add_test(memory.pinned.no-writable-code
	COMMAND $<TARGET_FILE:no_writable_code> ${PROJECT_SOURCE_DIR}/tests/lib/on-own-fabric.sh --
		$<TARGET_FILE:test_memory_pinned> "*free*")

add_executable(test_memory_holes test_holes.c)
target_link_libraries(test_memory_holes PRIVATE shca_fixture)
softhca_add_suite_runs(memory.holes test_memory_holes)
softhca_add_test(memory.file-systems LABELS slow
	COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/file_systems.sh)

find_program(VALGRIND valgrind)
if(VALGRIND)
	softhca_add_test(memory.pinned.valgrind LABELS slow TIMEOUT 600
		COMMAND ${PROJECT_SOURCE_DIR}/tests/lib/on-own-fabric.sh --
			${VALGRIND} --quiet --tool=none $<TARGET_FILE:test_memory_pinned> "*munmap*")
endif()
