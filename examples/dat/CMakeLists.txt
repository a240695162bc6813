add_executable(hello_dat hello_dat.c)
target_link_libraries(hello_dat PRIVATE dat2)
add_dependencies(hello_dat daplsofthca)
