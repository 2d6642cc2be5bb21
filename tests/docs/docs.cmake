# The C++ samples of the README and docs/. One with a `main` is built and run. The others are
# fragments, which are compiled among the declarations of fragments.cpp.

file(GLOB pages CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/README.md" "${PROJECT_SOURCE_DIR}/docs/*.md")
list(FILTER pages EXCLUDE REGEX "/guide.md$") # it needs an export, so tests/simulations runs it
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages})
set(folder "${CMAKE_CURRENT_BINARY_DIR}/docs")
set(fragments "")

foreach(page IN LISTS pages)
  get_filename_component(name "${page}" NAME_WE)
  file(READ "${page}" text)
  set(count 0)
  while(text MATCHES "```cpp\n([^`]*)```(.*)")
    set(sample "${CMAKE_MATCH_1}")
    set(text "${CMAKE_MATCH_2}")
    math(EXPR count "${count} + 1")
    if(sample MATCHES "int main")
      set(program quern_${name}_${count})
      file(CONFIGURE OUTPUT "${folder}/${program}.cpp" CONTENT "@sample@" @ONLY)
      add_executable(${program} "${folder}/${program}.cpp")
      target_link_libraries(${program} PRIVATE quern::quern)
      add_test(NAME docs.${name}_${count} COMMAND ${program})
      set_tests_properties(docs.${name}_${count} PROPERTIES LABELS docs)
    else()
      string(APPEND fragments "{\n${sample}}\n")
    endif()
  endwhile()
endforeach()

# So are the whole calls in the table of PyTorch's, which leaves out the namespace.
file(READ "${PROJECT_SOURCE_DIR}/docs/from_pytorch.md" text)
string(REGEX MATCHALL "[a-z_]+\\(exec, [^`]*" calls "${text}")
list(JOIN calls ";\n" calls)
string(APPEND fragments "${calls};\n")

file(CONFIGURE OUTPUT "${folder}/fragments.inc" CONTENT "@fragments@" @ONLY)
add_library(quern_doc_fragments OBJECT docs/fragments.cpp)
target_include_directories(quern_doc_fragments SYSTEM PRIVATE "${folder}")
target_link_libraries(quern_doc_fragments PRIVATE quern::quern)
