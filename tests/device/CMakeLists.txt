# The device alone: several processes' devices in one process, on a simulated link and clock.
add_library(shca_sim OBJECT sim.c sim_link.c)
target_link_libraries(shca_sim PUBLIC shca_instrument PkgConfig::CMOCKA)

foreach(topic schedules timers litmus idle peer_mappings)
	add_executable(test_device_${topic} test_${topic}.c)
	target_link_libraries(test_device_${topic} PRIVATE shca_sim)
	softhca_add_test(device.${topic} LABELS suite COMMAND test_device_${topic})
endforeach()
target_sources(test_device_idle PRIVATE ${PROJECT_SOURCE_DIR}/emulator/runtime/idle.c)
target_link_options(test_device_peer_mappings PRIVATE LINKER:--wrap=pthread_mutex_trylock)
