pkg_check_modules(LIBUV REQUIRED IMPORTED_TARGET GLOBAL libuv)

add_library(shca_agent STATIC
	agent.c
	counters.c
	devices.c
	folder.c
	host.c
	members.c
	server.c
	service.c
	sysfs.c
	tree.c
	watch.c)
target_link_libraries(shca_agent PUBLIC shca_protocol PkgConfig::LIBUV)
