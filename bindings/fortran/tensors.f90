! Where an array's elements lie, under the name that a model has for it.
module quern_tensors
  use, intrinsic :: iso_c_binding
  implicit none
  private
  public :: quern_tensor

  enum, bind(c)
    enumerator :: quern_as_stored = -1, quern_double, quern_float, quern_float16, quern_bfloat16, &
                  quern_bool, quern_int32, quern_int64
  end enum
  public :: quern_as_stored, quern_double, quern_float, quern_float16, quern_bfloat16, &
            quern_bool, quern_int32, quern_int64

  integer, parameter, public :: max_rank = 8, longest_name = 255

  enum, bind(c)
    enumerator :: not_allocated = 1, over_5_dimensions, over_8_dimensions, odd_stride, long_name
  end enum
  character(len=*), parameter, public :: faults(5) = [character(len=60) :: &
    "is not allocated", "has more than 5 dimensions: pass its address and extents", &
    "has more than 8 dimensions", "has a stride of no whole elements", &
    "has a name of more than 255 characters"]

  ! It refers to the array and copies nothing. Its components are for the module quern.
  type, bind(c) :: quern_tensor
    character(kind=c_char) :: name(longest_name + 1)
    type(c_ptr) :: data = c_null_ptr
    integer(c_int) :: type = quern_as_stored
    integer(c_int) :: rank = 0
    integer(c_int64_t) :: extents(max_rank) = 0, strides(max_rank) = 0
    integer(c_int) :: fault = 0
    integer(c_int), private :: keeps_the_structure_constructor_private
  end type

  ! As the dummy arguments are pointers, a compiler refuses an array that is no target, and never
  ! passes a copy. Unless the functions are bind(c), gfortran passes `atoms%mass` as `atoms`.
  interface quern_tensor
    module procedure of_doubles, of_floats, of_bools, of_int32, of_int64, at_address, at_address_int32
  end interface

contains

  function of_doubles(name, array, reversed) result(tensor) bind(c, name="")
    real(c_double), pointer, intent(in) :: array(..)
    integer(c_int), parameter :: element_type = quern_double
    include "locate.inc"
  end function

  function of_floats(name, array, reversed) result(tensor) bind(c, name="")
    real(c_float), pointer, intent(in) :: array(..)
    integer(c_int), parameter :: element_type = quern_float
    include "locate.inc"
  end function

  function of_bools(name, array, reversed) result(tensor) bind(c, name="")
    logical(c_bool), pointer, intent(in) :: array(..)
    integer(c_int), parameter :: element_type = quern_bool
    include "locate.inc"
  end function

  function of_int32(name, array, reversed) result(tensor) bind(c, name="")
    integer(c_int32_t), pointer, intent(in) :: array(..)
    integer(c_int), parameter :: element_type = quern_int32
    include "locate.inc"
  end function

  function of_int64(name, array, reversed) result(tensor) bind(c, name="")
    integer(c_int64_t), pointer, intent(in) :: array(..)
    integer(c_int), parameter :: element_type = quern_int64
    include "locate.inc"
  end function

  ! A contiguous array, as on a device.
  function at_address(name, address, type, extents, reversed) result(tensor)
    character(len=*), intent(in) :: name
    type(c_ptr), intent(in) :: address
    integer(c_int), intent(in) :: type
    integer(c_int64_t), intent(in) :: extents(:)
    logical, intent(in), optional :: reversed
    type(quern_tensor) :: tensor
    integer :: dim

    tensor%data = address
    tensor%type = type
    if (size(extents) > max_rank) then
      tensor%fault = over_8_dimensions
    else
      tensor%rank = size(extents)
      tensor%extents(:tensor%rank) = extents
      tensor%strides = [(product(tensor%extents(:dim - 1)), dim=1, max_rank)]
    end if
    call finish(tensor, name, reversed)
  end function

  function at_address_int32(name, address, type, extents, reversed) result(tensor)
    character(len=*), intent(in) :: name
    type(c_ptr), intent(in) :: address
    integer(c_int), intent(in) :: type
    integer(c_int32_t), intent(in) :: extents(:)
    logical, intent(in), optional :: reversed
    type(quern_tensor) :: tensor

    tensor = at_address(name, address, type, int(extents, c_int64_t), reversed)
  end function

  ! `corners` are the addresses of the first element, and of the last along each dimension from it.
  subroutine set_strides(tensor, corners, element_bytes)
    type(quern_tensor), intent(inout) :: tensor
    type(c_ptr), intent(in) :: corners(0:)
    integer, intent(in) :: element_bytes
    integer(c_intptr_t) :: bytes
    integer :: dim

    tensor%data = corners(0)
    do dim = 1, tensor%rank
      bytes = (transfer(corners(dim), bytes) - transfer(corners(0), bytes)) &
              /max(tensor%extents(dim) - 1, 1_c_int64_t)
      tensor%strides(dim) = bytes/element_bytes
      if (tensor%strides(dim)*element_bytes /= bytes) tensor%fault = odd_stride
    end do
  end subroutine

  subroutine finish(tensor, name, reversed)
    type(quern_tensor), intent(inout) :: tensor
    character(len=*), intent(in) :: name
    logical, intent(in), optional :: reversed
    character(len=longest_name + 1) :: terminated

    terminated = name(:min(len_trim(name), longest_name))//c_null_char
    tensor%name = transfer(terminated, tensor%name)
    if (len_trim(name) > longest_name) tensor%fault = long_name
    if (.not. present(reversed)) return
    if (.not. reversed) return
    tensor%extents(:tensor%rank) = tensor%extents(tensor%rank:1:-1)
    tensor%strides(:tensor%rank) = tensor%strides(tensor%rank:1:-1)
  end subroutine

end module
