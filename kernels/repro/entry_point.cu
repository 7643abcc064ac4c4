template <class... A> void driver(const char* name, A... arguments) {
    int (*call)(A...) = nullptr;
    @;
    if (!call || call(arguments...)) printf("%s fails\n", name), exit(2);
}
