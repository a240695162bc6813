add_executable(classic_job job.c)
target_link_libraries(classic_job PRIVATE dat2 Threads::Threads)
add_dependencies(classic_job daplsofthca)
