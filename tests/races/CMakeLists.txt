# --check, through the public verbs. tests/device/test_litmus.c has the rules of ordering.
add_executable(test_findings test_findings.c)
target_link_libraries(test_findings PRIVATE shca_fixture)
add_executable(test_liberties test_liberties.c)
target_link_libraries(test_liberties PRIVATE shca_cm_fixture)
foreach(link direct socket)
	softhca_add_suite_run(races.findings.${link} test_findings --link ${link})
	softhca_add_suite_run(races.liberties.${link} test_liberties --link ${link} --check)
endforeach()

# tools.sh builds this program itself. The target is for the compiler's warnings, and for lint.
add_library(early OBJECT early.c)
softhca_add_test(races.tools COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/tools.sh)

add_executable(test_digest test_digest.c)
target_link_libraries(test_digest PRIVATE shca_runtime PkgConfig::CMOCKA)
softhca_add_test(races.digest LABELS suite COMMAND test_digest)
