# The library that the Python package loads: the C API and the downloader.
add_library(dunnock_python MODULE download.c)
target_link_libraries(dunnock_python PRIVATE dunnock_objects dunnock_hub)

# The package is also laid out in the build folder, as links, so that PYTHONPATH=build/python needs no install.
set(package ${PROJECT_BINARY_DIR}/python/dunnock)
set_target_properties(dunnock_python PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/dunnock dunnock/*.py dunnock/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(module ${modules})
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/dunnock/${module} ${package}/${module} SYMBOLIC COPY_ON_ERROR)
endforeach()
file(CREATE_LINK ../../dunnock ${package}/dunnock SYMBOLIC RESULT ignored) # Not every file system has links.

# Only a wheel asks for this component.
install(TARGETS dunnock_python DESTINATION dunnock COMPONENT python EXCLUDE_FROM_ALL)
install(PROGRAMS $<TARGET_FILE:dunnock> DESTINATION dunnock COMPONENT python EXCLUDE_FROM_ALL)
