add_library(shca_link STATIC
	direct.c
	remote_copy.c)
target_link_libraries(shca_link PUBLIC shca_device shca_protocol)
