# Joins the HTML report's sources into one page and compiles it into the engine.
# This file runs twice: included, to declare the step, and as a script, to carry it out.

# Each after those that it imports. They end up in one scope, so top-level names must differ.
set(html_modules data figures dom state weights recording comparison tree search palette flame
                 lanes timeline table details owners controls main)
set(html_folder ${CMAKE_CURRENT_LIST_DIR}/../src/report/html)
list(TRANSFORM html_modules REPLACE ".+" "${html_folder}/\\0.js")

if(NOT CMAKE_SCRIPT_MODE_FILE)
  add_custom_command(OUTPUT ${GENERATED}/html_template.c
                     COMMAND ${CMAKE_COMMAND} -DOUTPUT=${GENERATED}/html_template.c
                             -P ${CMAKE_CURRENT_LIST_FILE}
                     DEPENDS ${html_modules} ${html_folder}/page.html ${html_folder}/page.css
                             ${CMAKE_CURRENT_LIST_FILE}
                     VERBATIM)
  target_sources(engine PRIVATE ${GENERATED}/html_template.c)
  return()
endif()

cmake_policy(VERSION 3.22)
foreach(module IN LISTS html_modules)
  file(READ ${module} text)
  string(REGEX REPLACE "\nimport [^;]*;" "" text "\n${text}")
  string(REPLACE "\nexport " "\n" text "${text}")
  string(APPEND script "${text}")
endforeach()
file(READ ${html_folder}/page.css style)
file(READ ${html_folder}/page.html page)
string(REPLACE "@STYLE@" "\n${style}" page "${page}")
string(REPLACE "@SCRIPT@" "${script}" page "${page}")

string(HEX "${page}" bytes)
string(REGEX REPLACE "................................" "\\0\n" bytes "${bytes}")
string(REGEX REPLACE "[0-9a-f][0-9a-f]" "0x\\0," bytes "${bytes}")
file(WRITE ${OUTPUT} "const unsigned char html_template[] = {\n${bytes}0 };\n")
