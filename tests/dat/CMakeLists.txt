add_library(shca_dat_explanations STATIC explanations.c)
target_link_libraries(shca_dat_explanations PUBLIC PkgConfig::CMOCKA Threads::Threads)
add_library(shca_dat_fixture STATIC fixture.c)
target_link_libraries(shca_dat_fixture PUBLIC dat2 shca_dat_explanations)
add_dependencies(shca_dat_fixture daplsofthca)

set(here ${CMAKE_CURRENT_SOURCE_DIR})

# add_dat_run(NAME TOPIC [OPTION...]): on a fabric of its own, with those options of `softhca run`.
function(add_dat_run name topic)
	softhca_add_test(${name} LABELS suite COMMAND ${here}/isolated.sh
		${PROJECT_SOURCE_DIR}/tests/lib/on-own-fabric.sh ${ARGN} -- $<TARGET_FILE:dat_${topic}>)
endfunction()

# These use the public interface only, so soft-roce.sh runs them on a kernel device too.
foreach(topic adapter concurrency connection endpoint events extensions notification poor_device
		srq transfer windows)
	add_executable(dat_${topic} test_${topic}.c)
	target_link_libraries(dat_${topic} PRIVATE shca_dat_fixture ${CMAKE_DL_LIBS})
	set_target_properties(dat_${topic} PROPERTIES RUNTIME_OUTPUT_DIRECTORY behaviour)
	add_dat_run(dat.${topic} ${topic})
	add_dat_run(dat.${topic}.socket ${topic} --link socket --link-layer roce)
endforeach()
set_target_properties(dat_poor_device PROPERTIES ENABLE_EXPORTS ON)
target_link_libraries(dat_poor_device PRIVATE
	-Wl,--no-as-needed PkgConfig::IBVERBS PkgConfig::RDMACM)

add_executable(dat_v1 v1/test_calls.c)
target_link_libraries(dat_v1 PRIVATE dat shca_dat_explanations)
set_target_properties(dat_v1 PROPERTIES RUNTIME_OUTPUT_DIRECTORY behaviour)
add_dependencies(dat_v1 daplsofthca)
add_dat_run(dat.v1 v1)
softhca_add_test(dat.v1.interface COMMAND ${here}/isolated.sh ${here}/v1/interface.sh)

add_executable(dat_emulated test_emulated.c)
target_link_libraries(dat_emulated PRIVATE shca_dat_fixture)
add_dat_run(dat.emulated emulated)

add_library(dat_stub_provider MODULE stub_provider.c)
target_link_libraries(dat_stub_provider PRIVATE dat2)
add_executable(dat_registry test_registry.c)
target_link_libraries(dat_registry PRIVATE shca_dat_fixture)
target_compile_definitions(dat_registry PRIVATE SHCA_STUB="$<TARGET_FILE:dat_stub_provider>")
add_dependencies(dat_registry dat_stub_provider)
softhca_add_test(dat.registry LABELS suite COMMAND dat_registry)

softhca_add_test(dat.empty_pattern COMMAND bash -c
	[[! said=$("$0" no_such_case 2>&1) && grep "matches none" <<<"$said"]] $<TARGET_FILE:dat_registry>)
softhca_add_test(dat.abi COMMAND ${here}/abi.sh)
softhca_add_test(dat.layers COMMAND ${here}/layers.sh $<TARGET_OBJECTS:daplsofthca>)
softhca_add_test(dat.command COMMAND ${here}/isolated.sh ${here}/command.sh)
softhca_add_test(dat.programs COMMAND ${here}/isolated.sh ${here}/programs.sh TIMEOUT 300 SERIAL)
softhca_add_test(dat.programs.all COMMAND ${here}/isolated.sh ${here}/programs.sh --all
	LABELS slow TIMEOUT 300 SERIAL)
softhca_add_test(dat.soft-roce COMMAND ${here}/soft-roce.sh LABELS slow TIMEOUT 3600)

# The fuzzer's compiler has to find our DAT headers, and not the system's.
list(APPEND SOFTHCA_CLANG -I${PROJECT_SOURCE_DIR}/dat/include)
link_libraries(shca_dat_headers)
softhca_add_fuzzer(dat_conf RUNS 30000 SOURCES fuzz_conf.c
	${PROJECT_SOURCE_DIR}/dat/registry/conf.c ${PROJECT_SOURCE_DIR}/dat/registry/near_miss.c)
