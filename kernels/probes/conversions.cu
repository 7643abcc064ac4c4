// Tests whether the compiler exploits the range of float-to-integer conversions. Each float is outside
// the range of its target type. A compiler that assumes otherwise folds the conversion, or drops the
// mask after it.
__global__ void ranges(const int* in, long long* out) {
    float large = 1e20f, negative = -3.0f, zero = 0.0f;
    out[0] = (int)large;
    out[1] = (unsigned)negative;
    out[2] = (long long)(double)-large;
    out[3] = (int)(zero / zero);
    out[4] = (unsigned char)(float)in[3];
    out[5] = (short)(in[3] * 1000.0f);
    out[6] = (unsigned)(float)(short)in[4];
    out[7] = (unsigned char)(float)in[3] > 255;
    out[8] = (int)(in[2] * large) > 0;
}
