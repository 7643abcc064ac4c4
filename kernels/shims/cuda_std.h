// Included after a libcu++ header that replaces the standard header of the same name.
namespace std {
using namespace cuda::std;
}
