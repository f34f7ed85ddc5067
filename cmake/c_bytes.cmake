# Sets `result` to the initializer of a C array that holds `text` and a final zero. A string literal could be longer
# than C11 allows.
function(c_bytes text result)
    string(HEX "${text}" bytes)
    string(REGEX REPLACE "(..)" "'\\\\x\\1'," bytes "${bytes}")
    set(${result} "{${bytes}0}" PARENT_SCOPE)
endfunction()
