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

  ! It refers to the array and copies nothing. Its components are for the module quern.
  type :: quern_tensor
    character(len=longest_name + 1, kind=c_char) :: name
    type(c_ptr) :: data = c_null_ptr
    integer(c_int) :: type = quern_as_stored
    integer(c_int) :: rank = 0
    integer(c_int64_t) :: extents(max_rank) = 0, strides(max_rank) = 0
    character(len=60) :: fault = ""
  end type

  ! As the dummy arguments are pointers, a compiler refuses an array that is no target, and never
  ! passes a copy.
  interface quern_tensor
    module procedure of_doubles, of_floats, of_bools, of_int32, of_int64, at_address
  end interface

contains

  function of_doubles(name, array, reversed) result(tensor)
    real(c_double), pointer, intent(in) :: array(..)
    integer(c_int), parameter :: element_type = quern_double
    include "locate.inc"
  end function

  function of_floats(name, array, reversed) result(tensor)
    real(c_float), pointer, intent(in) :: array(..)
    integer(c_int), parameter :: element_type = quern_float
    include "locate.inc"
  end function

  function of_bools(name, array, reversed) result(tensor)
    logical(c_bool), pointer, intent(in) :: array(..)
    integer(c_int), parameter :: element_type = quern_bool
    include "locate.inc"
  end function

  function of_int32(name, array, reversed) result(tensor)
    integer(c_int32_t), pointer, intent(in) :: array(..)
    integer(c_int), parameter :: element_type = quern_int32
    include "locate.inc"
  end function

  function of_int64(name, array, reversed) result(tensor)
    integer(c_int64_t), pointer, intent(in) :: array(..)
    integer(c_int), parameter :: element_type = quern_int64
    include "locate.inc"
  end function

  ! A contiguous array, as on a device.
  function at_address(name, address, element_type, extents, reversed) result(tensor)
    character(len=*), intent(in) :: name
    type(c_ptr), intent(in) :: address
    integer(c_int), intent(in) :: element_type
    integer, intent(in) :: extents(:)
    logical, intent(in), optional :: reversed
    type(quern_tensor) :: tensor
    integer :: dim

    tensor%data = address
    tensor%type = element_type
    if (size(extents) > max_rank) then
      tensor%fault = "has more than 8 dimensions"
    else
      tensor%rank = size(extents)
      tensor%extents(:tensor%rank) = extents
      tensor%strides = [(product(tensor%extents(:dim - 1)), dim=1, max_rank)]
    end if
    call finish(tensor, name, reversed)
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
      if (tensor%strides(dim)*element_bytes /= bytes) tensor%fault = "has a stride of no whole elements"
    end do
  end subroutine

  subroutine finish(tensor, name, reversed)
    type(quern_tensor), intent(inout) :: tensor
    character(len=*), intent(in) :: name
    logical, intent(in), optional :: reversed

    tensor%name = name(:min(len_trim(name), longest_name))//c_null_char
    if (len_trim(name) > longest_name) tensor%fault = "has a name of more than 255 characters"
    if (.not. present(reversed)) return
    if (.not. reversed) return
    tensor%extents(:tensor%rank) = tensor%extents(tensor%rank:1:-1)
    tensor%strides(:tensor%rank) = tensor%strides(tensor%rank:1:-1)
  end subroutine

end module
