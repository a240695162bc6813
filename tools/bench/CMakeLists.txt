# The programs that the benchmarks need besides stock ones. They use only public interfaces.

add_library(bench_ends OBJECT ends.c)
target_link_libraries(bench_ends PUBLIC PkgConfig::IBVERBS)
foreach(name churn crowd footprint)
	add_executable(${name} ${name}.c)
	target_link_libraries(${name} PRIVATE bench_ends)
endforeach()
target_link_libraries(churn PRIVATE Threads::Threads)

pkg_check_modules(SSL IMPORTED_TARGET libssl>=3.0)
if(SSL_FOUND)
	add_executable(tls_stream tls_stream.c)
	target_link_libraries(tls_stream PRIVATE bench_ends PkgConfig::SSL PkgConfig::CRYPTO)
endif()

add_executable(bare_write bare_write.c)
add_library(second_thread MODULE second_thread.c)
target_link_libraries(second_thread PRIVATE Threads::Threads)
