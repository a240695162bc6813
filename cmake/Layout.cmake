# The build folder has the layout of an installation, and the parts find each other by relative
# paths, so both can be moved:
#
#   bin/softhca      the command, which is also the agent
#   lib/softhca/     the libraries that `softhca run` loads into programs

set(SOFTHCA_BINDIR bin)
set(SOFTHCA_LIBDIR lib/softhca)

# Puts executables and shared libraries in their place, in the build folder and when installing.
function(softhca_install)
	set_target_properties(${ARGN} PROPERTIES
		RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${SOFTHCA_BINDIR}
		LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${SOFTHCA_LIBDIR})
	install(TARGETS ${ARGN}
		RUNTIME DESTINATION ${SOFTHCA_BINDIR}
		LIBRARY DESTINATION ${SOFTHCA_LIBDIR})
endfunction()
