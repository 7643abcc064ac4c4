// Distances and bearings on a sphere, with libdevice's double-precision maths.

__global__ void navigate(const double2* places, int count, double* distances, double* bearings,
                         double* costs) {
    const int i = threadIdx.x;
    if (i + 1 >= count) return;
    const double2 from = places[i], to = places[i + 1];
    double sine, cosine;
    sincos(to.y - from.y, &sine, &cosine);
    const double haversine = pow(sin((to.x - from.x) / 2), 2.0) + cos(from.x) * cos(to.x) * (1 - cosine) / 2;
    const double distance = 2 * 6371.0 * asin(sqrt(fmin(haversine, 1.0)));
    distances[i] = distance;
    bearings[i] = atan2(sine * cos(to.x), cos(from.x) * sin(to.x) - sin(from.x) * cos(to.x) * cosine);
    // So large an argument takes the slow path of the range reduction.
    costs[i] = log1p(distance) + cbrt(distance) * exp(-fabs(from.x)) + sin(from.y * 1e12);
}
