-module(app).
-export([start/0, do/1]).
-include_lib("inets/include/httpd.hrl").

start() ->
    ok = inets:start(),
    {ok, _} = inets:start(httpd, [{port, list_to_integer(os:getenv("PORT"))}, {server_name, "localhost"},
                                  {server_root, "."}, {document_root, "."}, {modules, [app]}]).

do(#mod{init_data = #init_data{peername = {_, Address}}, entity_body = Body}) ->
    Text = lists:flatten(["hello ", Address, " ", Body]),
    {proceed, [{response, {response, [{code, 200}, {content_length, integer_to_list(length(Text))}], Text}}]}.
