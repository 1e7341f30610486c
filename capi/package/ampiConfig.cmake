# Defines the targets ampi::ampi and ampi::static. Each brings the MPI library that ampi was built for.
include(CMakeFindDependencyMacro)
if(NOT MPI_C_COMPILER)
  set(MPI_C_COMPILER "@MPICC@")
endif()
if(NOT MPI_CXX_COMPILER)
  set(MPI_CXX_COMPILER "@MPICXX@")
endif()
if(CMAKE_CXX_COMPILER_LOADED)
  set(_ampi_language CXX)
else()
  set(_ampi_language C)
endif()
find_dependency(MPI COMPONENTS ${_ampi_language})

# Two MPI libraries share no binary interface, so a mix would link and then crash.
get_filename_component(_ampi_ours "@MPI_HEADER@" REALPATH)
get_filename_component(_ampi_theirs "${MPI_${_ampi_language}_HEADER_DIR}/mpi.h" REALPATH)
if(EXISTS "${_ampi_ours}" AND EXISTS "${_ampi_theirs}" AND NOT _ampi_ours STREQUAL _ampi_theirs)
  set(ampi_FOUND FALSE)
  set(ampi_NOT_FOUND_MESSAGE "ampi was built with ${_ampi_ours}, but this project uses ${_ampi_theirs}")
  return()
endif()

if(NOT TARGET ampi::ampi)
  get_filename_component(_ampi_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(ampi::ampi SHARED IMPORTED)
  add_library(ampi::static STATIC IMPORTED)
  set_target_properties(ampi::ampi PROPERTIES
    IMPORTED_LOCATION "${_ampi_prefix}/lib/libampi.so.@ABI@"
    IMPORTED_SONAME "libampi.so.@ABI@"
    INTERFACE_LINK_LIBRARIES MPI::MPI_${_ampi_language})
  string(REPLACE " " ";" _ampi_system "@SYSTEM_LIBRARIES@")
  set_target_properties(ampi::static PROPERTIES
    IMPORTED_LOCATION "${_ampi_prefix}/lib/libampi.a"
    INTERFACE_LINK_LIBRARIES "MPI::MPI_${_ampi_language};${_ampi_system}")
  # Of the warnings on formats, only a wrong type is an error.
  set(_ampi_harmless format-extra-args format-zero-length nonnull)
  if(CMAKE_${_ampi_language}_COMPILER_ID STREQUAL "GNU")
    list(APPEND _ampi_harmless format-overflow format-truncation)
  else()
    list(APPEND _ampi_harmless format-security)
  endif()
  list(TRANSFORM _ampi_harmless PREPEND -Wno-error=)
  set_target_properties(ampi::ampi ampi::static PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${_ampi_prefix}/include"
    INTERFACE_COMPILE_OPTIONS "$<$<COMPILE_LANGUAGE:C,CXX>:-Wformat;-Werror=format;${_ampi_harmless}>")
  if(CMAKE_CXX_COMPILER_LOADED)
    set_target_properties(ampi::ampi ampi::static PROPERTIES INTERFACE_COMPILE_FEATURES cxx_std_17)
  endif()
endif()
