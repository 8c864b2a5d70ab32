/* A library that passes for a delegate. litert.py stands in for what LiteRT does with it. */
void tflite_plugin_create_delegate(void) {}
