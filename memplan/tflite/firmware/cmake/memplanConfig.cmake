# memplan_add_model() puts a TFLite model into firmware at build time.
#
#   memplan_add_model(<target> <model> CHIP <chip>
#                     [MODE shrink|plan|compile] [NAME <prefix>] [CAPACITY <size>]
#                     [OPTIONS <flag>...] [DEPENDS <file>...])
#
# The target gains <prefix>.h and the model's source. They are made again when the model, a file
# in DEPENDS, an argument or memplan's version changes. The build fails unless the model runs on
# the chip and fits the capacity. Paths are relative to the current source folder.

cmake_policy(VERSION 3.18...3.31)

# An installed package lies in PREFIX/lib/pythonX.Y/site-packages, or in PREFIX/Lib/site-packages.
get_filename_component(_memplan_root "${CMAKE_CURRENT_LIST_DIR}/../../../.." ABSOLUTE)
find_program(MEMPLAN_EXECUTABLE memplan
  HINTS "${_memplan_root}/../../../bin" "${_memplan_root}/../../Scripts"
  NO_CMAKE_FIND_ROOT_PATH
  DOC "The memplan command")
if(NOT MEMPLAN_EXECUTABLE)
  set(memplan_FOUND FALSE)
  set(memplan_NOT_FOUND_MESSAGE "Put the memplan command on the PATH, or set MEMPLAN_EXECUTABLE.")
  return()
endif()

function(memplan_add_model target model)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "CHIP;MODE;NAME;CAPACITY" "OPTIONS;DEPENDS")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "memplan_add_model: unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  endif()
  if(DEFINED arg_KEYWORDS_MISSING_VALUES)
    list(REMOVE_ITEM arg_KEYWORDS_MISSING_VALUES OPTIONS DEPENDS)
  endif()
  if(arg_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "memplan_add_model: no value for ${arg_KEYWORDS_MISSING_VALUES}")
  endif()
  if(NOT DEFINED arg_CHIP)
    message(FATAL_ERROR "memplan_add_model: name the chip, as in CHIP cortex-m7")
  endif()
  if(NOT DEFINED arg_NAME)
    set(arg_NAME model)
  endif()
  if(NOT DEFINED arg_MODE)
    set(arg_MODE shrink)
  endif()

  string(MAKE_C_IDENTIFIER "${target}_${arg_NAME}" id)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/memplan/${id}")
  set(header "${folder}/${arg_NAME}.h")
  set(source "${folder}/${arg_NAME}.cc")
  if(arg_MODE STREQUAL "shrink")
    set(command shrink -o "${source}" -o "${header}")
  elseif(arg_MODE STREQUAL "plan")
    set(command solve --in-place --reorder -o "${source}" -o "${header}")
  elseif(arg_MODE STREQUAL "compile")
    set(source "${folder}/${arg_NAME}.c")
    set(command compile -o "${folder}")
  else()
    message(FATAL_ERROR "memplan_add_model: MODE is shrink, plan or compile, not ${arg_MODE}")
  endif()
  list(APPEND command --target "${arg_CHIP}" --prefix "${arg_NAME}" ${arg_OPTIONS})
  if(DEFINED arg_CAPACITY)
    list(APPEND command --capacity "${arg_CAPACITY}")
  endif()

  set(inputs "")
  foreach(path IN LISTS model arg_DEPENDS)
    get_filename_component(path "${path}" ABSOLUTE)
    list(APPEND inputs "${path}")
  endforeach()
  list(GET inputs 0 model)
  execute_process(COMMAND "${MEMPLAN_EXECUTABLE}" --version OUTPUT_VARIABLE version)
  # This file is touched only when its text changes.
  file(GENERATE OUTPUT "${folder}/command.txt" CONTENT "${version}${model};${command}\n")

  # memplan leaves old files alone when it fails, and a later build must not take them for new.
  add_custom_command(OUTPUT "${source}" "${header}"
    COMMAND "${CMAKE_COMMAND}" -E remove -f "${source}" "${header}"
    COMMAND "${MEMPLAN_EXECUTABLE}" ${command} "${model}"
    DEPENDS ${inputs} "${folder}/command.txt"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "memplan: ${arg_MODE} ${arg_NAME} for ${arg_CHIP}"
    VERBATIM)
  add_custom_target(memplan_${id} DEPENDS "${source}" "${header}")
  add_dependencies("${target}" memplan_${id})
  target_sources("${target}" PRIVATE "${source}")
  target_include_directories("${target}" PUBLIC "${folder}")
  get_target_property(home "${target}" SOURCE_DIR)
  if(NOT home STREQUAL CMAKE_CURRENT_SOURCE_DIR)
    set_source_files_properties("${source}" TARGET_DIRECTORY "${target}" PROPERTIES GENERATED TRUE)
  endif()
endfunction()
