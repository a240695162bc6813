# Every folder here that has a CMakeLists.txt is a group of tests.
file(GLOB groups CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
foreach(group IN LISTS groups)
	get_filename_component(folder ${group} DIRECTORY)
	add_subdirectory(${folder})
endforeach()
