# llama-cpp-python asks for the library of llama.cpp's tools, which is slow to compile and not used.
set(LLAMA_BUILD_COMMON OFF)
