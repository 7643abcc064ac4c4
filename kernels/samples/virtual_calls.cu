// Indirect calls: virtual functions of objects on the stack, and a table of function pointers.

struct Shape {
    __device__ virtual int area() const = 0;
    __device__ virtual int corners() const { return 4; }
};

struct Rectangle : Shape {
    int width, height;
    __device__ Rectangle(int w, int h) : width(w), height(h) {}
    __device__ int area() const override { return width * height; }
};

struct Triangle : Shape {
    int base, height;
    __device__ Triangle(int b, int h) : base(b), height(h) {}
    __device__ int area() const override { return base * height / 2; }
    __device__ int corners() const override { return 3; }
};

__device__ int plus(int a, int b) { return a + b; }
__device__ int times(int a, int b) { return a * b; }
__device__ int per(int a, int b) { return a / b; }
__device__ int (*operations[])(int, int) = {plus, times, per};

__device__ __noinline__ int score(const Shape& shape, int operation) {
    return operations[operation](shape.area(), shape.corners());
}

__global__ void measure(const int* sides, int* scores) {
    const int t = threadIdx.x, a = sides[2 * t], b = sides[2 * t + 1];
    const Rectangle rectangle(a, b);
    const Triangle triangle(a, b);
    const Shape* shapes[] = {&rectangle, &triangle};
    scores[t] = score(*shapes[a & 1], t % 3);
}
