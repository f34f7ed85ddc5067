# Writes OUTPUT, a C file that holds FOLDER's page.html with its style and script in place.
# Usage: cmake -DFOLDER=... -DOUTPUT=... -P embed_page.cmake
include(${CMAKE_CURRENT_LIST_DIR}/c_bytes.cmake)

# A Content-Security-Policy names the one script or style that may run by its SHA-256, in Base64.
function(policy_hash text result)
    string(SHA256 digest "${text}")
    set(letters "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/")
    set(encoded "")
    foreach(start RANGE 0 63 3) # Three hexadecimal digits make two letters.
        string(SUBSTRING "${digest}00" ${start} 3 digits)
        foreach(shift 6 0)
            math(EXPR index "(0x${digits} >> ${shift}) & 63")
            string(SUBSTRING ${letters} ${index} 1 letter)
            string(APPEND encoded ${letter})
        endforeach()
    endforeach()
    string(SUBSTRING ${encoded} 0 43 encoded)
    set(${result} "sha256-${encoded}=" PARENT_SCOPE)
endfunction()

file(READ ${FOLDER}/page.html page)
file(READ ${FOLDER}/page.css style)
file(READ ${FOLDER}/page.js script)
policy_hash("${style}" style_hash)
policy_hash("${script}" script_hash)
string(CONFIGURE "${page}" page @ONLY)
c_bytes("${page}" bytes)
file(WRITE ${OUTPUT} "#include \"server/page.h\"\n"
                     "const char server_page[] = ${bytes};\n"
                     "const size_t server_page_size = sizeof server_page - 1;\n")
