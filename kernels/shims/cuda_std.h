// Follows a libcu++ header that stands in for the standard header of the same name.
namespace std {
using namespace cuda::std;
}
