# Writes the translation units that instantiate kernels. A family of operations is a folder
# `some_name` whose canonical problem is `SomeNameProblem`. It has schedules of its own, or else a
# formula.hpp that includes the problem of a pattern. Its subfolder `backward` is the family
# `some_name_backward`.

# quern_folders_with(<result> <file>...): those of core/ops that have one of the files.
function(quern_folders_with result)
  list(TRANSFORM ARGN PREPEND core/ops/*/ OUTPUT_VARIABLE forward)
  list(TRANSFORM ARGN PREPEND core/ops/*/backward/ OUTPUT_VARIABLE backward)
  file(GLOB folders CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}" ${forward} ${backward})
  list(TRANSFORM folders REPLACE "/[^/]+$" "")
  list(REMOVE_DUPLICATES folders)
  set(${result} ${folders} PARENT_SCOPE)
endfunction()

# Sets `name`, `problem` and `pattern`, and the headers with the family's team and SIMD schedules.
function(_quern_read_family folder)
  string(REGEX MATCH "[^/]+(/backward)?$" path ${folder})
  string(REPLACE / _ name ${path})
  string(REPLACE "_" ";" words ${name}_problem)
  set(problem "")
  foreach(word IN LISTS words)
    string(SUBSTRING ${word} 0 1 initial)
    string(SUBSTRING ${word} 1 -1 rest)
    string(TOUPPER ${initial} initial)
    string(APPEND problem ${initial}${rest})
  endforeach()

  if(EXISTS "${quern_SOURCE_DIR}/${folder}/schedules.hpp")
    set(team_headers ${folder}/schedules.hpp)
    set(simd_headers backends/openmp/simd/${path}/schedules.hpp)
    set(pattern "")
    set(problem_header ${folder}/problem.hpp)
  else()
    set(problem_header ${folder}/formula.hpp)
    set(line "^#include \"core/patterns/([a-z]+)/problem.hpp\"")
    file(STRINGS "${quern_SOURCE_DIR}/${problem_header}" pattern REGEX "${line}")
    string(REGEX REPLACE "${line}" "\\1" pattern "${pattern}")
    set(team_headers ${problem_header} core/patterns/${pattern}/schedules.hpp)
    set(simd_headers ${problem_header} backends/openmp/simd/patterns/${pattern}.hpp)
  endif()
  return(PROPAGATE name problem pattern problem_header team_headers simd_headers)
endfunction()

# Adds a unit to `target` that includes `headers`, and instantiates each of `signatures` with each
# further argument for its `T`.
function(_quern_add_unit target unit headers signatures)
  list(TRANSFORM headers REPLACE ".+" "#include \"\\0\"")
  list(JOIN headers "\n" text)
  string(APPEND text "\n\nnamespace quern::detail {\n")
  foreach(signature IN LISTS signatures)
    foreach(type IN LISTS ARGN)
      string(REPLACE "<T>" "<${type}>" instance "${signature}")
      string(APPEND text "template void ${instance};\n")
    endforeach()
  endforeach()
  set(file "${quern_BINARY_DIR}/units/${target}/${unit}.cpp")
  file(CONFIGURE OUTPUT "${file}" CONTENT "@text@}\n" @ONLY)
  target_sources(${target} PRIVATE "${file}")
endfunction()

# quern_add_kernels(<target> <prefix> FAMILIES <folder>... [TYPES <type>...] [SIMD] [QUEUES]
#                   [SETTINGS <library>])
# Compiles the kernels once for each space, as `<prefix>_<space>`, and adds them to `target`. A GPU
# has a unit for each family and type, but one for all types where Kokkos' headers would take longer
# than the kernels. With SIMD, a host space has one unit, which only calls the SIMD kernels. One
# call for a target has QUEUES, for what composed operations need of a space.
function(quern_add_kernels target prefix)
  cmake_parse_arguments(PARSE_ARGV 2 arg "SIMD;QUEUES" SETTINGS "FAMILIES;TYPES")
  if(NOT arg_TYPES)
    set(arg_TYPES float float16 bfloat16 double)
  endif()
  foreach(space IN LISTS QUERN_SPACES)
    string(TOLOWER "${prefix}_${space}" objects)
    add_library(${objects} OBJECT)
    quern_library_settings(${objects})
    target_link_libraries(${objects} PRIVATE ${arg_SETTINGS})
    target_sources(${target} PRIVATE "$<TARGET_OBJECTS:${objects}>")

    if(arg_QUEUES)
      _quern_add_unit(${objects} queue backends/queue.hpp
                      "run_errand(const Kokkos::${space}&, const Errand&)" none)
    endif()

    set(simd_problems "")
    set(simd_calls "")
    foreach(folder IN LISTS arg_FAMILIES)
      _quern_read_family(${folder})
      set(signature "enqueue_on<T>(const Kokkos::${space}&, const ${problem}&)")
      set(headers ${team_headers} backends/instantiate.hpp)
      if(space IN_LIST QUERN_GPU_SPACES AND NOT pattern MATCHES "map|segments"
         AND NOT name MATCHES "merge|rope")
        foreach(type IN LISTS arg_TYPES)
          _quern_add_unit(${objects} ${name}_${type} "${headers}" "${signature}" ${type})
        endforeach()
      elseif(arg_SIMD AND QUERN_SIMD_TARGETS AND NOT space IN_LIST QUERN_GPU_SPACES)
        list(APPEND simd_problems ${problem_header})
        list(APPEND simd_calls "${signature}")
      else()
        _quern_add_unit(${objects} ${name} "${headers}" "${signature}" ${arg_TYPES})
      endif()
    endforeach()
    if(simd_calls)
      _quern_add_unit(${objects} calls "${simd_problems};backends/openmp/instantiate.hpp"
                      "${simd_calls}" ${arg_TYPES})
    endif()
  endforeach()
endfunction()

# quern_add_simd_kernels(<objects> <SIMD target> <folder>...)
function(quern_add_simd_kernels objects simd)
  quern_add_simd_objects(${objects} ${simd})
  foreach(folder IN LISTS ARGN)
    _quern_read_family(${folder})
    _quern_add_unit(${objects} ${name} "${simd_headers};backends/openmp/simd/instantiate.hpp"
                    "simd::${simd}::solve<T>(const simd::Threads&, const ${problem}&)" float double)
  endforeach()
endfunction()

# Adds `describe_all()` for these folders to `target`.
function(quern_add_descriptions target)
  list(TRANSFORM ARGN REPLACE "core/ops" describe OUTPUT_VARIABLE functions)
  list(TRANSFORM functions REPLACE / _)
  list(JOIN functions "(), " calls)
  set(file "${quern_BINARY_DIR}/units/descriptions.cpp")
  file(CONFIGURE OUTPUT "${file}" @ONLY CONTENT [[
#include "core/runtime/operation.hpp"

namespace quern::detail {
Descriptions @calls@();
Descriptions describe_all() { return joined({@calls@()}); }
}
]])
  target_sources(${target} PRIVATE "${file}")
endfunction()
