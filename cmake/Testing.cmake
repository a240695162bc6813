# How tests are declared. They are built where CMocka is installed.

pkg_check_modules(CMOCKA IMPORTED_TARGET cmocka)
option(SOFTHCA_TESTS "Build the tests" ${CMOCKA_FOUND})
if(SOFTHCA_TESTS)
	enable_testing()
endif()

# softhca_add_test(NAME COMMAND word... [LABELS label...] [TIMEOUT seconds] [SERIAL])
#
# A test exits with 77 to skip. SHCA_BUILD names the build folder in its environment. Labels:
#   slow    runs only under `./dev test --all`
#   suite   our own C code, which runs once more under ASan and UBSan
# SERIAL is for a test that needs every core, or a fixed TCP port.
function(softhca_add_test name)
	cmake_parse_arguments(PARSE_ARGV 1 arg "SERIAL" "TIMEOUT" "COMMAND;LABELS")
	if(NOT arg_TIMEOUT)
		set(arg_TIMEOUT 120)
	endif()
	set(environment SHCA_BUILD=${PROJECT_BINARY_DIR})
	if(SOFTHCA_SANITIZE MATCHES thread)
		# A suppression can match an earlier access only while that is in the history.
		set(known "suppressions='${PROJECT_SOURCE_DIR}/tests/lib/tsan.supp'")
		list(APPEND environment "TSAN_OPTIONS=atexit_sleep_ms=0:history_size=7:${known}")
		math(EXPR arg_TIMEOUT "${arg_TIMEOUT} * 5")
	endif()
	add_test(NAME ${name} COMMAND ${arg_COMMAND})
	set_tests_properties(${name} PROPERTIES
		LABELS "${arg_LABELS}" TIMEOUT ${arg_TIMEOUT} RUN_SERIAL ${arg_SERIAL}
		SKIP_RETURN_CODE 77 ENVIRONMENT "${environment}")
endfunction()
