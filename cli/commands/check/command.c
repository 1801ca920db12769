/* clonx check */
#include "cli/commands/check/check.h"

#include "cli/compiler.h"

bool command_check(struct cli *cli)
{
    const char *first = cli->args.operands.items[0];
    const char *second = cli->args.operands.count > 1 ? cli->args.operands.items[1] : NULL;
    bool is_onnx = false;
    cli->args.has_seed = true; /* so that the interpreter can draw what the device does */
    if (is_folder(first))
        return check_folders(cli, NULL);
    if (!identify_file(cli, first, &is_onnx))
        return false;
    if (is_onnx && !(second && is_folder(second)))
        return check_against_interpreter(cli, first);
    if (!second)
        return usage_error(cli,
                           "give a folder of stored inputs and outputs after %s, or give "
                           "the .onnx file instead",
                           first);
    return check_folders(cli, first);
}
