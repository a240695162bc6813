# A user's program under debugging tools. The script builds it again for each sanitizer.

add_executable(patient patient.c)
target_link_libraries(patient PRIVATE PkgConfig::IBVERBS PkgConfig::RDMACM Threads::Threads)

if(NOT SOFTHCA_SANITIZE)
	foreach(tool gdb valgrind gcc clang)
		softhca_add_test(debugging.${tool} TIMEOUT 400
			COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/tools.sh ${tool})
		softhca_add_test(debugging.${tool}.thorough LABELS slow TIMEOUT 900
			COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/tools.sh ${tool} thorough)
	endforeach()
endif()
