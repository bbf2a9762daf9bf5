from benchsys import Input, kernel


@kernel(inputs=[Input(4, 64), Input(128, 64), Input(4, dtype="int64", values=[7, 0, 99, 3])])
def store(key, cache, slots):
    cache[slots] = key


store.impl("index_copy")(lambda key, cache, slots: cache.index_copy_(0, slots, key))
