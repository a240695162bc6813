# Examples use only the stock libraries, so each also builds alone: cc NAME.c -libverbs
add_executable(hello_rdma hello_rdma.c)
target_link_libraries(hello_rdma PRIVATE PkgConfig::IBVERBS)
add_subdirectory(classic-failures)
