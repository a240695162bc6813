add_executable(test_frames test_frames.c)
target_link_libraries(test_frames PRIVATE shca_link PkgConfig::CMOCKA)
softhca_add_test(link.frames LABELS suite COMMAND test_frames)

softhca_add_fuzzer(frames SOURCES fuzz_frames.c ${PROJECT_SOURCE_DIR}/emulator/link/socket/frame.c
	MAX_LEN 512)

foreach(topic choice streams)
	add_executable(test_${topic} test_${topic}.c)
	target_link_libraries(test_${topic} PRIVATE shca_fixture)
endforeach()
softhca_add_suite_run(link.choice test_choice)
softhca_add_suite_run(link.streams.uring test_streams --link socket --io uring)
softhca_add_suite_run(link.streams.epoll test_streams --link socket --io epoll)
