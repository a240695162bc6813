softhca_add_test(classic.failures COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/failures.sh)
