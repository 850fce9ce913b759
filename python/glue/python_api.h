// The few functions of Python's stable ABI that the glue calls. Declaring them here keeps the build
// free of any one Python's headers; the running interpreter supplies them.
#pragma once

typedef struct PyObject PyObject;

// NOLINTBEGIN(readability-identifier-naming): the names are Python's.
PyObject* PyCapsule_New(void* pointer, const char* name, void (*destructor)(PyObject*));
int PyCapsule_IsValid(PyObject* capsule, const char* name);
void* PyCapsule_GetPointer(PyObject* capsule, const char* name);
PyObject* PyErr_NoMemory(void);
// NOLINTEND(readability-identifier-naming)
