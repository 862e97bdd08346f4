// Compiles only if native/src/ucx/api.h agrees with the ucp.h on the include path.
#include <ucp/api/ucp.h>
#include <ucs/async/async_fwd.h>

#include <type_traits>

#include "ucx/api.h"

namespace api = memlane::ucp;

#include "compare.h"

SAME_VALUE(kOk, UCS_OK);
SAME_VALUE(kInProgress, UCS_INPROGRESS);
SAME_VALUE(kBusy, UCS_ERR_BUSY);
SAME_VALUE(kLastError, UCS_ERR_LAST);
SAME_VALUE(kParamFeatures, UCP_PARAM_FIELD_FEATURES);
SAME_VALUE(kFeatureWakeup, UCP_FEATURE_WAKEUP);
SAME_VALUE(kFeatureAm, UCP_FEATURE_AM);
SAME_VALUE(kAttrAddress, UCP_WORKER_ATTR_FIELD_ADDRESS);
SAME_VALUE(kAttrMaxAmHeader, UCP_WORKER_ATTR_FIELD_MAX_AM_HEADER);
SAME_VALUE(kEpAddress, UCP_EP_PARAM_FIELD_REMOTE_ADDRESS);
SAME_VALUE(kEpErrMode, UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE);
SAME_VALUE(kEpErrHandler, UCP_EP_PARAM_FIELD_ERR_HANDLER);
SAME_VALUE(kErrModePeer, UCP_ERR_HANDLING_MODE_PEER);
SAME_VALUE(kCloseForce, UCP_EP_CLOSE_FLAG_FORCE);
SAME_VALUE(kRecvRendezvous, UCP_AM_RECV_ATTR_FLAG_RNDV);
SAME_VALUE(kHandlerId, UCP_AM_HANDLER_PARAM_FIELD_ID);
SAME_VALUE(kHandlerFlags, UCP_AM_HANDLER_PARAM_FIELD_FLAGS);
SAME_VALUE(kHandlerCb, UCP_AM_HANDLER_PARAM_FIELD_CB);
SAME_VALUE(kHandlerArg, UCP_AM_HANDLER_PARAM_FIELD_ARG);
SAME_VALUE(kAmWholeMessage, UCP_AM_FLAG_WHOLE_MSG);
SAME_VALUE(kOpCallback, UCP_OP_ATTR_FIELD_CALLBACK);
SAME_VALUE(kOpUserData, UCP_OP_ATTR_FIELD_USER_DATA);
SAME_VALUE(kOpFlags, UCP_OP_ATTR_FIELD_FLAGS);
SAME_VALUE(kOpMemoryType, UCP_OP_ATTR_FIELD_MEMORY_TYPE);
SAME_VALUE(kMemoryHost, UCS_MEMORY_TYPE_HOST);
SAME_VALUE(kAsyncModeThread, UCS_ASYNC_MODE_THREAD_SPINLOCK);
SAME_VALUE(kEventRead, UCS_EVENT_SET_EVREAD);
SAME_VALUE(kEventError, UCS_EVENT_SET_EVERR);

// A function pointer is compared by its result and each parameter, and anything else by its size
// and kind.
template <typename Ours, typename Theirs>
constexpr bool kAlike =
    sizeof(Ours) == sizeof(Theirs) && std::is_pointer_v<Ours> == std::is_pointer_v<Theirs>;
template <>
constexpr bool kAlike<void, void> = true;
template <typename OurResult, typename... Ours, typename TheirResult, typename... Theirs>
constexpr bool kAlike<OurResult (*)(Ours...), TheirResult (*)(Theirs...)> =
    kAlike<OurResult, TheirResult> && (kAlike<Ours, Theirs> && ...);

#define SAME_FIELD(ours, theirs, field)                                       \
  static_assert(offsetof(ours, field) == offsetof(theirs, field) &&           \
                    kAlike<decltype(ours{}.field), decltype(theirs{}.field)>, \
                #ours "::" #field " is not laid out as in " #theirs)

SAME_FIELD(Params, ucp_params_t, features);
SAME_FIELD(WorkerParams, ucp_worker_params_t, field_mask);
SAME_FIELD(WorkerAttr, ucp_worker_attr_t, address);
SAME_FIELD(WorkerAttr, ucp_worker_attr_t, address_length);
SAME_FIELD(WorkerAttr, ucp_worker_attr_t, max_am_header);
SAME_FIELD(ErrHandler, ucp_err_handler_t, cb);
SAME_FIELD(ErrHandler, ucp_err_handler_t, arg);
SAME_FIELD(EpParams, ucp_ep_params_t, address);
SAME_FIELD(EpParams, ucp_ep_params_t, err_mode);
SAME_FIELD(EpParams, ucp_ep_params_t, err_handler);
SAME_FIELD(AmRecvParam, ucp_am_recv_param_t, recv_attr);
SAME_FIELD(AmHandlerParam, ucp_am_handler_param_t, id);
SAME_FIELD(AmHandlerParam, ucp_am_handler_param_t, flags);
SAME_FIELD(AmHandlerParam, ucp_am_handler_param_t, cb);
SAME_FIELD(AmHandlerParam, ucp_am_handler_param_t, arg);
SAME_FIELD(RequestParam, ucp_request_param_t, op_attr_mask);
SAME_FIELD(RequestParam, ucp_request_param_t, flags);
SAME_FIELD(RequestParam, ucp_request_param_t, cb.send);
SAME_FIELD(RequestParam, ucp_request_param_t, cb.recv_am);
SAME_FIELD(RequestParam, ucp_request_param_t, user_data);
SAME_FIELD(RequestParam, ucp_request_param_t, memory_type);
SAME_FIELD(RequestParam, ucp_request_param_t, memh);

using api::EventHandler;

#define SAME_FUNCTION(result, name, parameters) \
  static_assert(kAlike<result(*) parameters, decltype(&name)>, #name " has other parameters");

MEMLANE_UCP_FUNCTIONS(SAME_FUNCTION)
