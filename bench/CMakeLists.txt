add_executable(seeded_model seeded_model/main.c seeded_model/weights.c support/measure.c)
target_include_directories(seeded_model PRIVATE ${PROJECT_SOURCE_DIR}/src ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(seeded_model PRIVATE dunnock_static)

# Each folder gpu_NAME is one program.
if(NOT DNK_OPENCL_INCLUDE_DIR)
    return()
endif()

file(GLOB mains CONFIGURE_DEPENDS gpu_*/main.c)
foreach(main ${mains})
    get_filename_component(folder ${main} DIRECTORY)
    get_filename_component(name ${folder} NAME)
    file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.c)
    add_executable(${name} ${sources} support/measure.c)
    target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/src ${CMAKE_CURRENT_SOURCE_DIR})
    target_link_libraries(${name} PRIVATE dunnock_static)
endforeach()

# CLBlast is only a yardstick. Without it, that column of the prefill table stays empty.
find_library(DNK_CLBLAST_LIBRARY clblast)
if(DNK_CLBLAST_LIBRARY)
    target_compile_definitions(gpu_matmul PRIVATE HAVE_CLBLAST)
    target_link_libraries(gpu_matmul PRIVATE ${DNK_CLBLAST_LIBRARY})
endif()
