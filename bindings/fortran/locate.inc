! The rest of a function that describes `array`, whose elements are of `element_type`.
character(len=*, kind=c_char), intent(in) :: name
type(*), intent(in), optional, target :: reversed  ! a default logical, which bind(c) cannot name
type(quern_tensor) :: tensor
integer(c_int64_t) :: l(max_rank), u(max_rank)
type(c_ptr) :: corners(0:max_rank)
logical, pointer :: is_reversed

corners = c_null_ptr
tensor%type = element_type
if (.not. associated(array)) then
  tensor%fault = not_allocated
else if (rank(array) > 5) then
  tensor%fault = over_5_dimensions
else
  tensor%rank = rank(array)
  tensor%extents(:tensor%rank) = shape(array, c_int64_t)
  l(:tensor%rank) = lbound(array, kind=c_int64_t)
  u(:tensor%rank) = ubound(array, kind=c_int64_t)
  if (all(tensor%extents(:tensor%rank) > 0)) then
    select rank (array)
    rank (0)
      corners(0) = c_loc(array)
    rank (1)
      corners(0) = c_loc(array(l(1)))
      corners(1) = c_loc(array(u(1)))
    rank (2)
      corners(0) = c_loc(array(l(1), l(2)))
      corners(1) = c_loc(array(u(1), l(2)))
      corners(2) = c_loc(array(l(1), u(2)))
    rank (3)
      corners(0) = c_loc(array(l(1), l(2), l(3)))
      corners(1) = c_loc(array(u(1), l(2), l(3)))
      corners(2) = c_loc(array(l(1), u(2), l(3)))
      corners(3) = c_loc(array(l(1), l(2), u(3)))
    rank (4)
      corners(0) = c_loc(array(l(1), l(2), l(3), l(4)))
      corners(1) = c_loc(array(u(1), l(2), l(3), l(4)))
      corners(2) = c_loc(array(l(1), u(2), l(3), l(4)))
      corners(3) = c_loc(array(l(1), l(2), u(3), l(4)))
      corners(4) = c_loc(array(l(1), l(2), l(3), u(4)))
    rank (5)
      corners(0) = c_loc(array(l(1), l(2), l(3), l(4), l(5)))
      corners(1) = c_loc(array(u(1), l(2), l(3), l(4), l(5)))
      corners(2) = c_loc(array(l(1), u(2), l(3), l(4), l(5)))
      corners(3) = c_loc(array(l(1), l(2), u(3), l(4), l(5)))
      corners(4) = c_loc(array(l(1), l(2), l(3), u(4), l(5)))
      corners(5) = c_loc(array(l(1), l(2), l(3), l(4), u(5)))
    end select
    call set_strides(tensor, corners, storage_size(array)/8)
  end if
end if
is_reversed => null()
if (present(reversed)) call c_f_pointer(c_loc(reversed), is_reversed)
call finish(tensor, name, is_reversed)
