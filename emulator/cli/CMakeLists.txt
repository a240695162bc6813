pkg_check_modules(CJSON REQUIRED IMPORTED_TARGET libcjson)

add_executable(softhca
	arguments.c
	environment.c
	hardware.c
	main.c
	output.c
	run.c)
file(RELATIVE_PATH libdir_from_command /${SOFTHCA_BINDIR} /${SOFTHCA_LIBDIR})
target_compile_definitions(softhca PRIVATE SHCA_LIBDIR_FROM_COMMAND="${libdir_from_command}")
target_link_libraries(softhca PRIVATE shca_agent shca_protocol PkgConfig::CJSON)
softhca_install(softhca)
