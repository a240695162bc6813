add_subdirectory(preload)
add_subdirectory(verbs)
