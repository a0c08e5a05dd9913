# Sets `result` to the folder of a Python package that is a build requirement.
function(wheel_folder package result)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
      "import importlib.util as u; print(u.find_spec('${package}').submodule_search_locations[0])"
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE
    RESULT_VARIABLE failed ERROR_QUIET)
  if(failed)
    message(FATAL_ERROR "${Python_EXECUTABLE} lacks the build requirement ${package}")
  endif()
  set(${result} "${folder}" PARENT_SCOPE)
endfunction()
