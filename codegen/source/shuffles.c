#include "codegen/source/shuffles.h"

#include "codegen/source/internal.h"

enum {
    MOST_LANES = 32 /* that SURE_LANES can be */
};

/* FROM_PARTNER(x, n) is the x of a lane in the other half of this lane's block of 2n, for an x that
 * is the same within each half.
 *
 * AMD's compiler hides Khronos's functions from OpenCL C 1.2. Its DPP controls swap within quads,
 * or mirror 8 or 16 lanes, as part of the instruction that takes the result.
 *
 * Elsewhere the runtime sets CLONX_SUBGROUP to the smallest size that the driver may pick. Intel's
 * compiler would branch on get_max_sub_group_size(), and Oclgrind's defines the macros of
 * extensions that it lacks. */
static const char spellings[] =
    "#if defined(__GFX9__) || defined(__GFX10__) || defined(__GFX11__) || defined(__GFX12__)\n"
    "#define SURE_LANES 32\n"
    "#define FROM_PARTNER(x, n) as_float(n == 16 \\\n"
    "    ? __builtin_amdgcn_ds_swizzle(as_int(x), 0x401f) \\\n"
    "    : __builtin_amdgcn_update_dpp(0, as_int(x), \\\n"
    "          n == 1 ? 0xb1 : n == 2 ? 0x4e : n == 4 ? 0x141 : 0x140, 15, 15, true))\n"
    "#elif CLONX_SUBGROUP && (defined(cl_khr_subgroup_shuffle) || defined(cl_intel_subgroups))\n"
    "#define SURE_LANES (CLONX_SUBGROUP < 32 ? CLONX_SUBGROUP : 32)\n"
    "#ifdef cl_khr_subgroup_shuffle\n"
    "#define FROM_PARTNER sub_group_shuffle_xor\n"
    "#else\n"
    "#define FROM_PARTNER intel_sub_group_shuffle_xor\n"
    "#endif\n"
    "#else\n"
    "#define SURE_LANES 1\n"
    "#define FROM_PARTNER(x, n) (x)\n"
    "#endif\n"
    "#define LANES_OF(team) (((team) | SURE_LANES) & -((team) | SURE_LANES))\n";

static void write_spellings(struct kernel *k, struct writer *w, int unused)
{
    (void)k, (void)unused;
    writer_append(w, spellings);
}

static void use_spellings(struct kernel *k)
{
    use_function(k, "shuffles", write_spellings, 0);
}

static const char *merge_name(struct kernel *k, enum expr_op op)
{
    return kernel_format(k, "%s_of_lanes", op_name(op));
}

static void write_merge(struct kernel *k, struct writer *w, int op)
{
    use_spellings(k);
    writer_printf(w, "float %s(float x, int lanes)\n{\n    float y;\n", merge_name(k, op));
    for (int n = 1; n < MOST_LANES; n *= 2)
        writer_printf(w, "    if (lanes > %d)\n        y = FROM_PARTNER(x, %d), x = %s;\n", n, n,
                      operator_text(k, op, TYPE_F32, "x", "y"));
    writer_append(w, "    return x;\n}\n");
}

const char *emit_lane_count(struct kernel *k, const char *team)
{
    use_spellings(k);
    return kernel_format(k, "LANES_OF(%s)", team);
}

const char *emit_lane_merge(struct kernel *k, enum expr_op op, const char *x, const char *lanes)
{
    const char *name = use_function(k, merge_name(k, op), write_merge, (int)op);
    return kernel_format(k, "%s(%s, %s)", name, x, lanes);
}

static const char *covers_text(struct kernel *k, int team, bool covers)
{
    return kernel_format(k, "%s %s %d", emit_lane_count(k, kernel_format(k, "%d", team)),
                         covers ? "==" : "<", team);
}

const char *emit_team_sum(struct kernel *k, const char *x, int team)
{
    return emit_lane_merge(k, OP_ADD, x,
                           kernel_format(k, "%s ? %d : 1", covers_text(k, team, true), team));
}

void kernel_if_lanes_cover(struct kernel *k, int team, bool covers)
{
    kernel_open(k, "if (%s)", covers_text(k, team, covers));
}
