# The programs that the benchmarks need besides stock ones. They use only public interfaces.

add_library(bench_ends OBJECT ends.c)
target_link_libraries(bench_ends PUBLIC PkgConfig::IBVERBS)
foreach(name crowd footprint)
	add_executable(${name} ${name}.c)
	target_link_libraries(${name} PRIVATE bench_ends)
endforeach()

pkg_check_modules(MPI_openmpi QUIET ompi-c)
if(MPI_openmpi_FOUND)
	add_executable(fresh_buffers fresh_buffers.c)
	target_include_directories(fresh_buffers SYSTEM PRIVATE ${MPI_openmpi_INCLUDE_DIRS})
	target_link_libraries(fresh_buffers PRIVATE ${MPI_openmpi_LINK_LIBRARIES})
endif()
