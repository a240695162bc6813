# Every folder here that has a CMakeLists.txt is a group of tests. They all use lib, so it is first.
file(GLOB groups CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
list(PREPEND groups lib/CMakeLists.txt)
list(REMOVE_DUPLICATES groups)
foreach(group IN LISTS groups)
	get_filename_component(folder ${group} DIRECTORY)
	add_subdirectory(${folder})
endforeach()
