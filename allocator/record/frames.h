// The calling thread's frames as text, from the innermost.
#pragma once

#include <string>
#include <vector>

namespace forebay::recording {

// Those outside Forebay's libraries.
std::vector<std::string> NativeFrames();

// Empty unless the thread is running Python code. It takes the GIL.
std::vector<std::string> PythonFrames();

}  // namespace forebay::recording
