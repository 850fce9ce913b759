# Sets `result` to the files' text, joined. Changing one of them makes the page again.
function(forebay_read_page_files result)
  set(joined "")
  foreach(path IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH path BASE_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/page)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
    file(READ ${path} text)
    string(APPEND joined "${text}\n")
  endforeach()
  # A browser's debugger would ask for the source map.
  string(REGEX REPLACE "//# sourceMappingURL=[^\n]*" "" joined "${joined}")
  set(${result} "${joined}" PARENT_SCOPE)
endfunction()

forebay_find_dygraphs(dygraphs)
forebay_read_page_files(chart_library ${dygraphs}/javascript/dygraphs/dygraph.min.js)
forebay_read_page_files(chart_licence ${dygraphs}/doc/libjs-dygraphs/copyright)
forebay_read_page_files(style theme.css layout.css figures.css)
# A page in one file cannot import, so the modules are joined: each after those that it imports.
forebay_read_page_files(script
  data.js dom.js format.js verdict.js timeline.js holders.js address_map.js lifetimes.js growth.js
  main.js)
string(REGEX REPLACE "\nimport [^;]*;" "" script "${script}")
string(REPLACE "\nexport " "\n" script "${script}")
string(REPLACE "<" "&lt;" chart_licence "${chart_licence}")

forebay_read_page_files(page index.html)
foreach(part style chart_library script)
  string(REPLACE "/* ${part} */" "${${part}}" page "${page}")
endforeach()
string(REPLACE "<!-- chart_licence -->" "${chart_licence}" page "${page}")
configure_file(empty_page.cpp.in empty_page.cpp @ONLY)

set(empty_page ${CMAKE_CURRENT_BINARY_DIR}/empty_page.cpp)
set_source_files_properties(${empty_page} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
forebay_library(forebay_report
  SOURCES address_map.cpp advice.cpp devices.cpp diagnosis.cpp explanation.cpp growth.cpp
          history.cpp holders.cpp layers.cpp lifetimes.cpp names.cpp page.cpp
          page_data.cpp report.cpp simulation.cpp steps.cpp timeline.cpp trend.cpp verdict.cpp
          ${empty_page}
  DEPS forebay_analysis nlohmann_json::nlohmann_json ZLIB::ZLIB)
