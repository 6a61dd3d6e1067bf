package auth

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"tarn/spec"
	"tarn/storage/metastore"
)

// AdminRole holds every privilege on everything, and the right to manage principals.
const AdminRole = "admin"

// Roles returns every role with the principals that have been given it here. Those who have it
// only by an identity provider's claim are that provider's to list.
func (d *Directory) Roles(ctx context.Context, who *Principal) (roles []spec.Role, err error) {
	err = d.inspect(ctx, who, func(tx metastore.Reader) error {
		members := map[string][]string{}
		for p, err := range principals.Scan(tx) {
			if err != nil {
				return err
			}
			for _, role := range p.Roles {
				members[role] = append(members[role], p.Name)
			}
		}
		named := func(subject Subject) {
			if role, isRole := subject.role(); isRole && members[role] == nil {
				members[role] = []string{}
			}
		}
		for grant, err := range grants.Scan(tx) {
			if err != nil {
				return err
			}
			named(grant.Subject)
		}
		for policy, err := range policies.Scan(tx) {
			if err != nil {
				return err
			}
			named(policy.Subject)
		}
		roles = []spec.Role{}
		for _, name := range slices.Sorted(maps.Keys(members)) {
			roles = append(roles, spec.Role{Name: name, Members: members[name]})
		}
		return nil
	})
	return roles, err
}

// RoleWarnings tells of a role that no principal has, and that may be misspelt. It is no error: a
// role needs no creating, and an identity provider's shows only once someone signs in with it.
func RoleWarnings(tx metastore.Reader, role string) ([]string, error) {
	if role == "" {
		return nil, nil
	}
	for p, err := range principals.Scan(tx) {
		if err != nil {
			return nil, err
		}
		if p.addClaimedRoles(); slices.Contains(p.Roles, role) {
			return nil, nil
		}
	}
	return []string{fmt.Sprintf("no principal has the role %q, so this holds for nobody yet: check its spelling", role)}, nil
}

// SetRole gives a role to its members, and takes it from all others.
func (d *Directory) SetRole(ctx context.Context, who *Principal, role spec.Role) (spec.Role, error) {
	role.Members = sortedSet(role.Members)
	return role, d.administer(ctx, who, func(tx metastore.Tx) error {
		_, err := setMembers(tx, who, role)
		return err
	})
}

// ChangeRole adds and removes members in one step, so that it undoes no change made beside it.
func (d *Directory) ChangeRole(ctx context.Context, who *Principal, name string, change spec.ChangeRoleRequest) (role spec.Role, err error) {
	err = d.administer(ctx, who, func(tx metastore.Tx) error {
		members := slices.Clone(change.Add)
		all, err := principals.All(tx)
		if err != nil {
			return err
		}
		for _, p := range all {
			if slices.Contains(p.Roles, name) {
				members = append(members, p.Name)
			}
		}
		for _, leaver := range change.Remove {
			if !slices.Contains(members, leaver) {
				return spec.ErrNotFound.Errorf("the role %.255q has no member %.255q, so nothing was changed", name, leaver)
			}
		}
		members = slices.DeleteFunc(members, func(member string) bool { return slices.Contains(change.Remove, member) })
		role = spec.Role{Name: name, Members: sortedSet(members)}
		_, err = setMembers(tx, who, role)
		return err
	})
	return role, err
}

// DeleteRole takes a role from every principal, and removes its grants and policies.
func (d *Directory) DeleteRole(ctx context.Context, who *Principal, name string) error {
	return d.administer(ctx, who, func(tx metastore.Tx) error {
		members, err := setMembers(tx, who, spec.Role{Name: name})
		if err != nil {
			return err
		}
		revoked, err := revokeFrom(tx, Subject(rolePrefix+name))
		if err == nil && members+revoked == 0 {
			return spec.ErrNotFound.Errorf("no principal has the role %q, and no grant or policy names it", name)
		}
		return err
	})
}

// setMembers returns how many principals it changed.
func setMembers(tx metastore.Tx, admin *Principal, role spec.Role) (changed int, err error) {
	err = spec.CheckName("role", role.Name)
	for i := 0; i < len(role.Members) && err == nil; i++ {
		_, err = findPrincipal(tx, role.Members[i])
	}
	if err != nil {
		return 0, err
	}
	all, err := principals.All(tx)
	for i := 0; i < len(all) && err == nil; i++ {
		p := all[i]
		_, member := slices.BinarySearch(role.Members, p.Name)
		if member == slices.Contains(p.Roles, role.Name) {
			continue
		}
		if p.Roles = slices.DeleteFunc(p.Roles, func(name string) bool { return name == role.Name }); member {
			p.Roles = append(p.Roles, role.Name)
		}
		changed, err = changed+1, p.save(tx, admin)
	}
	return changed, err
}

// canBeAdministered reports whether an administrator can sign in, now and at any later time,
// without an identity provider.
func canBeAdministered(tx metastore.Reader) (bool, error) {
	for p, err := range principals.Scan(tx) {
		if err != nil {
			return false, err
		}
		if p.IsAdmin() && !p.Disabled {
			held, err := keys.All(tx, p.Name)
			if err != nil || slices.ContainsFunc(held, func(k *key) bool { return k.ExpiresAt.IsZero() }) {
				return err == nil, err
			}
		}
	}
	return false, nil
}
